description: 8 producers send default batches to one partition
headline: produced-bytes
producers: 8
partitions: 1
batches_per_request: 1
records_per_batch: 15
record_bytes: 1024
