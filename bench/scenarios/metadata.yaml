description: One client asks for the metadata of 100 topics with 100 partitions each
headline: metadata-time
topics: 100
partitions: 100
