package clients

import (
	"slices"
	"strings"
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/raw"
)

const committedOnly = "isolation.level=read_committed"

// A quick run gives each client one value of transaction.flush, in turn.
func TestTransactions(t *testing.T) {
	needClients(t)
	b := deploy(t, anyBroker)
	for i, client := range allClients {
		for k, flush := range bothFlushes {
			if client.noTransactions || harness.OnKafka() && k > 0 || !harness.OnKafka() && testing.Short() && k != i%len(bothFlushes) {
				continue
			}
			t.Run(client.name+"/flush at "+flush, func(t *testing.T) {
				t.Parallel()
				in := inspect(t, b)
				var configs []string
				if !harness.OnKafka() {
					configs = append(configs, "transaction.flush="+flush)
				}
				client.commitAbortAndRead(t, in, in.find(in.CreateTopic(3, configs...).Name))
			})
		}
	}
}

func (c client) commitAbortAndRead(t *testing.T, in inspector, all []raw.Partition) {
	c.settings = append(slices.Clone(c.settings), committedOnly)
	program := c.start(t, in.broker)
	request := []string{"transact", all[0].Topic.Name}
	var sent, committed []string
	for i, value := range []string{"first", "aborted", "second", "aborted-too", "third"} {
		var lines []string
		for _, key := range numbered("key-", 30) {
			lines = append(lines, key+":"+value)
		}
		request, sent = append(request, writeLines(t, lines...)), append(sent, lines...)
		if i%2 == 0 {
			committed = append(committed, lines...)
		}
	}
	program.ask(request...)

	// The aborted records are in the log, so it is the reader that must leave them out.
	expectSame(t, "stored", keysAndValues(slices.DeleteFunc(in.stored(all), func(line string) bool {
		return !strings.Contains(line, " key-") // a marker
	})), sent)
	g := c.newGroup(in, all)
	g.join(program)
	g.await("the records arrive", func() bool { return len(program.printed()) >= len(committed) })
	expectSame(t, "consumed", keysAndValues(program.take()), committed)
	g.leave(program)
}

// keysAndValues takes the place off each recordLine.
func keysAndValues(lines []string) (rest []string) {
	for _, line := range lines {
		rest = append(rest, line[strings.LastIndexByte(line, ' ')+1:])
	}
	return rest
}
