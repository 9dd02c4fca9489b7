# Criteo_x4_001, split and preprocessed as in the BARS benchmark.
# `ctrbench download criteo_x4` fetches the files.
name: criteo_x4
path: data/criteo_x4/train.csv
valid_path: data/criteo_x4/valid.csv
test_path: data/criteo_x4/test.csv
label: Label
split: random
find_copies: false
min_count: 10
merge_missing: true
numeric_encoding: log_squared
numeric: [I1, I2, I3, I4, I5, I6, I7, I8, I9, I10, I11, I12, I13]
categorical: [C1, C2, C3, C4, C5, C6, C7, C8, C9, C10, C11, C12, C13, C14, C15, C16, C17, C18,
  C19, C20, C21, C22, C23, C24, C25, C26]
infer: false
