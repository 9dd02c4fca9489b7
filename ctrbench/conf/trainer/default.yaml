# Unset values follow the model and the data's size; docs/settings.md lists them all.
monitor: logloss
