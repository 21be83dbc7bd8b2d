description: 400 MB of 256 B records, four to a key on average, are compacted in 4 partitions
headline: compacted-bytes
cleanup:
  policy: compact
  partitions: 4
  bytes: 400000000
  segment_bytes: 16777216
  record_bytes: 256
  repeats: 4
