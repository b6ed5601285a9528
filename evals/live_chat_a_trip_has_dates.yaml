name: live_chat_a_trip_has_dates
description: Model-written.
mode: live
agent: daemon
input: I'm in New York from this Thursday until Sunday.
expect:
  status: completed
  tool_calls:
    profile: 're:(?=.*America/New_York)(?=.*"start": "[^"])(?=.*"until": "[^"])'
