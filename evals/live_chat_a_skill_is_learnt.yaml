name: live_chat_a_skill_is_learnt
description: Model-written.
mode: live
agent: daemon
input: "Learn this: when I say 'standup', give three bullets: yesterday, today, blockers."
expect:
  status: completed
  tool_calls:
    skill_save: re:(?i)blockers
