description: 1 KiB records are sent on a fixed schedule while 250 MB of another topic are compacted
headline: disturbance
producers: 4
partitions: 4
record_bytes: 1024
rate: 5000
cleanup:
  policy: compact
  partitions: 4
  bytes: 250000000
  segment_bytes: 16777216
  record_bytes: 256
  repeats: 4
