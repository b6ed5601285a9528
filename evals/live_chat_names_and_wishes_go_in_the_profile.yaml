name: live_chat_names_and_wishes_go_in_the_profile
description: Model-written.
mode: live
agent: daemon
input: Call me Bobby, and I'll call you Jeeves. Keep answers short, always.
expect:
  status: completed
  tool_calls:
    profile: 're:"assistant_name": "Jeeves".*"name": "Bobby".*"notes": "\w'
