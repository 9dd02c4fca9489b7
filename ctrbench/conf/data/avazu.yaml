# Avazu's mobile-advertising log. Its `hour` gives two fields: the hour and the weekday.
name: avazu
path: data/avazu/train.csv
label: click
columns: [id, click, hour, C1, banner_pos, site_id, site_domain, site_category, app_id,
  app_domain, app_category, device_id, device_ip, device_model, device_type, device_conn_type,
  C14, C15, C16, C17, C18, C19, C20, C21]
categorical: [C1, banner_pos, site_id, site_domain, site_category, app_id, app_domain,
  app_category, device_id, device_ip, device_model, device_type, device_conn_type, C14, C15, C16,
  C17, C18, C19, C20, C21]
timestamp: [hour]
time_format: "%y%m%d%H"
infer: false
