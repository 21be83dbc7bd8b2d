description: The default-batches load with acks=1, and so without idempotence
headline: produced-bytes
producers: 8
partitions: 16
batches_per_request: 4
records_per_batch: 15
record_bytes: 1024
acks: 1
