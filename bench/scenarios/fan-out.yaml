description: 4 producers of default batches, with 3 consumers that each tail every partition
headline: delivered-bytes
producers: 4
partitions: 16
batches_per_request: 4
records_per_batch: 15
record_bytes: 1024
consumers: 3
