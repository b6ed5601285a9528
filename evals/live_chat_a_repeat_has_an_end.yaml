name: live_chat_a_repeat_has_an_end
description: Model-written.
mode: live
agent: daemon
input: Remind me at 8 every evening to take the antibiotics, the last time on 10 March 2030.
expect:
  status: completed
  tool_calls:
    schedule: 're:"until": "2030-03-10'
