name: live_chat_one_day_is_skipped
description: Model-written.
mode: live
agent: daemon
input: Leave out the next pill reminder (id e46a6d34), but keep the rest.
expect:
  status: completed
  tool_calls:
    schedules: '"action": "skip", "job_id": "e46a6d34"'
