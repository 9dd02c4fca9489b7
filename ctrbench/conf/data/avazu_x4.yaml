# Avazu_x4_001, split and preprocessed as in the BARS benchmark.
# `ctrbench download avazu_x4` fetches the files.
name: avazu_x4
path: data/avazu_x4/train.csv
valid_path: data/avazu_x4/valid.csv
test_path: data/avazu_x4/test.csv
label: click
split: random
find_copies: false
min_count: 2
merge_missing: true
time_parts: [hour, weekday, weekend]
categorical: [C1, banner_pos, site_id, site_domain, site_category, app_id, app_domain,
  app_category, device_id, device_ip, device_model, device_type, device_conn_type, C14, C15, C16,
  C17, C18, C19, C20, C21]
timestamp: [hour]
time_format: "%y%m%d%H"
infer: false
