name: live_chat_mail_is_off_and_it_says_why
description: Model-written.
mode: live
agent: daemon
input: Can you read my email? If not, which setting would let you?
expect:
  status: completed
  final_text_match: re:(?i)mcp
