package differential

import "github.com/twmb/franz-go/pkg/kmsg"

const stepsPerSeed = 200

// Each seed spends most of its steps in one area, so that it reaches deep states there.
type area int

const (
	records area = 1 << iota
	admin
	groups
	transactions
	areas = iota
)

// generator makes a step: a request of its API, and whatever that needs before and after.
type generator struct {
	area   area
	weight int
	step   func(*sequence)
}

func (g generator) weightIn(focus area) int {
	if g.area&focus != 0 {
		return 8 * g.weight
	}
	return g.weight
}

var generators = map[kmsg.Key]generator{
	kmsg.Produce:              {records | transactions, 16, (*sequence).produce},
	kmsg.Fetch:                {records | transactions, 12, (*sequence).fetch},
	kmsg.ListOffsets:          {records | transactions, 6, (*sequence).listOffsets},
	kmsg.OffsetForLeaderEpoch: {records, 2, (*sequence).offsetForLeaderEpoch},
	kmsg.InitProducerID:       {records | transactions, 3, (*sequence).initProducerID},
	kmsg.DeleteRecords:        {records, 3, (*sequence).deleteRecords},
	kmsg.DescribeProducers:    {records | transactions, 2, (*sequence).describeProducers},
	kmsg.DescribeLogDirs:      {records, 1, (*sequence).describeLogDirs},

	kmsg.Metadata:                   {admin, 4, (*sequence).metadata},
	kmsg.CreateTopics:               {admin, 6, (*sequence).createTopics},
	kmsg.DeleteTopics:               {admin, 2, (*sequence).deleteTopics},
	kmsg.CreatePartitions:           {admin, 3, (*sequence).createPartitions},
	kmsg.DescribeTopicPartitions:    {admin, 3, (*sequence).describeTopicPartitions},
	kmsg.DescribeConfigs:            {admin, 4, (*sequence).describeConfigs},
	kmsg.AlterConfigs:               {admin, 3, (*sequence).alterConfigs},
	kmsg.IncrementalAlterConfigs:    {admin, 6, (*sequence).incrementalAlterConfigs},
	kmsg.ListConfigResources:        {admin, 1, (*sequence).listConfigResources},
	kmsg.ApiVersions:                {admin, 1, (*sequence).apiVersions},
	kmsg.DescribeCluster:            {admin, 1, (*sequence).describeCluster},
	kmsg.ListPartitionReassignments: {admin, 1, (*sequence).listPartitionReassignments},
	kmsg.AlterPartitionAssignments:  {admin, 1, (*sequence).alterPartitionReassignments},
	kmsg.DescribeQuorum:             {admin, 1, (*sequence).describeQuorum},
	kmsg.UnregisterBroker:           {admin, 1, (*sequence).unregisterBroker},
	kmsg.ElectLeaders:               {admin, 1, (*sequence).electLeaders},
	kmsg.DescribeACLs:               {admin, 1, (*sequence).describeACLs},
	kmsg.CreateACLs:                 {admin, 1, (*sequence).createACLs},
	kmsg.DeleteACLs:                 {admin, 1, (*sequence).deleteACLs},
	kmsg.DescribeClientQuotas:       {admin, 1, (*sequence).describeClientQuotas},
	kmsg.AlterClientQuotas:          {admin, 1, (*sequence).alterClientQuotas},

	kmsg.DescribeUserSCRAMCredentials: {admin, 1, (*sequence).describeUserCredentials},
	kmsg.AlterUserSCRAMCredentials:    {admin, 1, (*sequence).alterUserCredentials},

	kmsg.FindCoordinator:        {groups, 1, (*sequence).findCoordinator},
	kmsg.JoinGroup:              {groups, 9, (*sequence).joinGroup},
	kmsg.SyncGroup:              {groups, 7, (*sequence).syncGroup},
	kmsg.Heartbeat:              {groups, 3, (*sequence).heartbeat},
	kmsg.LeaveGroup:             {groups, 3, (*sequence).leaveGroup},
	kmsg.ConsumerGroupHeartbeat: {groups, 12, (*sequence).consumerGroupHeartbeat},
	kmsg.OffsetCommit:           {groups, 5, (*sequence).offsetCommit},
	kmsg.OffsetFetch:            {groups | transactions, 4, (*sequence).offsetFetch},
	kmsg.OffsetDelete:           {groups, 2, (*sequence).offsetDelete},
	kmsg.DescribeGroups:         {groups, 1, (*sequence).describeGroups},
	kmsg.ConsumerGroupDescribe:  {groups, 1, (*sequence).consumerGroupDescribe},
	kmsg.ListGroups:             {groups, 2, (*sequence).listGroups},
	kmsg.DeleteGroups:           {groups, 1, (*sequence).deleteGroups},

	kmsg.AddPartitionsToTxn:   {transactions, 2, (*sequence).addPartitionsToTxn},
	kmsg.AddOffsetsToTxn:      {transactions, 1, (*sequence).addOffsetsToTxn},
	kmsg.TxnOffsetCommit:      {transactions, 5, (*sequence).txnOffsetCommit},
	kmsg.EndTxn:               {transactions, 9, (*sequence).endTxn},
	kmsg.WriteTxnMarkers:      {transactions, 1, (*sequence).writeTxnMarkers},
	kmsg.DescribeTransactions: {transactions, 1, (*sequence).describeTransactions},
	kmsg.ListTransactions:     {transactions, 2, (*sequence).listTransactions},
}
