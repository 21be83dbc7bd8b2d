description: 400 producers each wait for one record's acknowledgement before sending the next
headline: produced-requests
producers: 400
partitions: 100
batches_per_request: 1
records_per_batch: 1
record_bytes: 1024
in_flight: 1
