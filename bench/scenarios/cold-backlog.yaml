description: A consumer drains a 1.5 GB backlog while producers add 50 MB/s
headline: drained-bytes
producers: 4
partitions: 16
batches_per_request: 4
records_per_batch: 15
record_bytes: 1024
rate: 49000
consumers: 1
backlog_bytes: 1500000000
