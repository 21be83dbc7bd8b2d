description: 200 groups, each a lone self-assigned consumer, commit 4 offsets at a time and wait for the answer
headline: offset-commits
groups: 200
partitions: 4
