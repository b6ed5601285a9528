name: live_chat_a_list_is_a_file
description: Model-written.
mode: live
agent: daemon
input: start a shopping list - oat milk, eggs, bin bags
expect:
  status: completed
  tool_calls:
    write: 're:(?i)oat milk'
