# Lines of `label field:feature:value ...`, or libfm's `label feature:value ...`. Give data.path.
name: libffm
format: libffm
label: label
