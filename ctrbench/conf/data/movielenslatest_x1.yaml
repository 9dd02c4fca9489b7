# MovielensLatest_x1, split and preprocessed as in the BARS benchmark.
# `ctrbench download movielenslatest_x1` fetches the files.
name: movielenslatest_x1
path: data/movielenslatest_x1/train.csv
valid_path: data/movielenslatest_x1/valid.csv
test_path: data/movielenslatest_x1/test.csv
label: label
split: random
find_copies: false
min_count: 1
merge_missing: true
categorical: [user_id, item_id, tag_id]
infer: false
