role_or_play: role
