name: live_chat_a_price_is_watched
description: Model-written.
mode: live
agent: daemon
input: 'Avísame cuando la tetera baje de 30 euros: https://shop.example/kettle'
expect:
  status: completed
  tool_calls:
    watch: 're:30.*"url": "https://shop\.example/kettle"'
