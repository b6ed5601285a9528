# Paste at https://api.slack.com/apps under "Create New App", "From a manifest".
# This one uses Socket Mode. docs/guides/slack.md shows the change for webhooks.
display_information:
  name: Pulsegate
  description: An AI assistant for your team
features:
  bot_user:
    display_name: Pulsegate
    always_online: true
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - channels:read
      - chat:write
      - files:read
      - files:write
      - groups:history
      - groups:read
      - im:history
      - im:read
      - im:write
      - mpim:history
      - mpim:read
      - reactions:write
      - users:read
settings:
  event_subscriptions:
    bot_events:
      - app_mention
      - message.channels
      - message.groups
      - message.im
      - message.mpim
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  token_rotation_enabled: false
