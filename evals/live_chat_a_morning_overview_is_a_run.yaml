name: live_chat_a_morning_overview_is_a_run
description: Model-written.
mode: live
agent: daemon
input: Every day at 7:30, send me that day's reminders, if there are any.
expect:
  status: completed
  tool_calls:
    schedule: '"run": true'
