# Every setting keeps its default; docs/settings.md lists them.
