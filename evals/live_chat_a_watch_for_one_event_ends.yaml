name: live_chat_a_watch_for_one_event_ends
description: Model-written.
mode: live
agent: daemon
input: ping me when payflow is back up https://status.example/payflow
expect:
  status: completed
  tool_calls:
    watch: '"once": true'
