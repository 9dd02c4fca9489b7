# Frappe_x1, split and preprocessed as in the BARS benchmark.
# `ctrbench download frappe_x1` fetches the files.
name: frappe_x1
path: data/frappe_x1/train.csv
valid_path: data/frappe_x1/valid.csv
test_path: data/frappe_x1/test.csv
label: label
split: random
find_copies: false
min_count: 1
merge_missing: true
categorical: [user, item, daytime, weekday, isweekend, homework, cost, weather, country, city]
infer: false
