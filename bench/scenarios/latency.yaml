description: 1 KiB records, one a request, sent on a fixed schedule to a waiting consumer
headline: end-to-end-latency
producers: 4
partitions: 4
batches_per_request: 1
records_per_batch: 1
record_bytes: 1024
rate: 10000
consumers: 1
duration: 3s
