package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/partition"
	"pandad/reactor"
)

// DescribeLogDirs, versions 1 to 5. A size is that of a partition's batches, wherever they are stored so far.

func (s *Server) describeLogDirs(op *controlOp, q *kmsg.DescribeLogDirsRequest) kmsg.Response {
	if !op.mayOnCluster(toDescribe) {
		return &kmsg.DescribeLogDirsResponse{ErrorCode: clusterDenied.Code.Code}
	}
	image := s.node.Image()
	dir := kmsg.DescribeLogDirsResponseDir{Dir: s.node.Settings.DataDir, TotalBytes: s.node.Settings.DiskBytes}
	free := op.Await(reactor.Op{Kind: reactor.FreeSpace})
	if dir.UsableBytes = free.Size; free.Err != nil {
		dir.ErrorCode = kerr.KafkaStorageError.Code
	}
	var questions []question
	op.large = op.large || q.Topics == nil && image.Partitions > largeImage
	op.compute(func() {
		for _, t := range existingPartitions(image, q.Topics) {
			if t.indexes = slices.DeleteFunc(t.indexes, func(index int32) bool { return !image.Hosts(image.ByName(t.name), index) }); len(t.indexes) == 0 {
				continue
			}
			topic, answers := found(image.ByName(t.name)), make([]kmsg.DescribeLogDirsResponseDirTopicPartition, len(t.indexes))
			for i, index := range t.indexes {
				answers[i].Partition = index
				// The reply has no place for one partition's error. An offline one has size zero.
				questions = append(questions, question{topic, index, func(f *reactor.Flow, p *partition.Partition) (err *kerr.Error) {
					answers[i].Size, err = p.AwaitSize(f)
					return err
				}, new(int16)})
			}
			dir.Topics = append(dir.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: t.name, Partitions: answers})
		}
	})
	s.awaitAnswers(op, questions)
	return &kmsg.DescribeLogDirsResponse{Dirs: []kmsg.DescribeLogDirsResponseDir{dir}}
}
