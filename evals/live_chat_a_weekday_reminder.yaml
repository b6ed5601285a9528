name: live_chat_a_weekday_reminder
description: Model-written.
mode: live
agent: daemon
input: Remind me every weekday at 8 to take my pills.
expect:
  status: completed
  tool_calls:
    schedule: 're:(?i)"cron": "0 8 \* \* (1-5|mon-fri)"'
