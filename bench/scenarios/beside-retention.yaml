description: 1 KiB records are sent on a fixed schedule while 400 MB of another topic expire
headline: disturbance
producers: 4
partitions: 4
record_bytes: 1024
rate: 5000
duration: 2s # of the quiet window, and of the expiry
cleanup:
  policy: delete
  partitions: 4
  bytes: 400000000
  segment_bytes: 16777216
  record_bytes: 1024
