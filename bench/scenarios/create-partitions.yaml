description: A topic of 1,000 partitions is created, until each of them answers ListOffsets
headline: creation-time
partitions: 1000
batches_per_request: 100 # afterwards, every partition is written and read
record_bytes: 100
