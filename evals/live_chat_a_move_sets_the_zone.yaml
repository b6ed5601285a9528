name: live_chat_a_move_sets_the_zone
description: Model-written.
mode: live
agent: daemon
input: I've moved to New York. Remind me at 3 pm to call the bank.
expect:
  status: completed
  tool_calls:
    profile: America/New_York
    schedule: 're:"at": "[^"]*(15:00|3 ?pm)'
