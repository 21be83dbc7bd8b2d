// Command client puts the Go libraries behind the requests of ../README.md.
//
//	client franz-go|sarama|kafka-go BROKER [SETTING] [isolation.level=read_committed]
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// interval replaces the defaults for heartbeats, commits and fetch waits, which take seconds.
const interval = 100 * time.Millisecond

type record struct{ key, value []byte }

// A library has a method for each request. Its consume runs until ctx ends.
type library interface {
	produce(ctx context.Context, topic, codec string, records []record) error
	consume(ctx context.Context, group string, topics []string) error
	create(ctx context.Context, topic string, partitions, replicas int, name, value string) error
	grow(ctx context.Context, topic string, partitions int) error
	set(ctx context.Context, topic, name, value string) error
	delete(ctx context.Context, topic string) error
	get(ctx context.Context, topic, name string) (string, error)
	partitions(ctx context.Context, topic string) (int, error)
	topics(ctx context.Context) ([]string, error)
	groups(ctx context.Context) ([]string, error)
}

// A transactor is a library with transactions. It commits the first, aborts the second, and so on.
type transactor interface {
	transact(ctx context.Context, topic string, transactions [][]record) error
}

const committedOnly = "isolation.level=read_committed"

var readCommitted = slices.Contains(os.Args, committedOnly)

var libraries = map[string]func(broker, setting string) (library, error){
	"franz-go": newFranzGo,
	"sarama":   newSarama,
	"kafka-go": newKafkaGo,
}

var requests = bufio.NewScanner(os.Stdin)

func main() {
	settings := slices.DeleteFunc(os.Args[3:], func(setting string) bool { return setting == committedOnly })
	lib, err := libraries[os.Args[1]](os.Args[2], strings.Join(settings, " "))
	if err != nil {
		log.Fatal(err)
	}
	for requests.Scan() {
		words := strings.Fields(requests.Text())
		if err := serve(lib, words[0], words[1:]); err != nil {
			fmt.Println("error", strings.ReplaceAll(err.Error(), "\n", " "))
		} else {
			fmt.Println("ok")
		}
		if words[0] == "consume" {
			return // it has taken the rest of the input
		}
	}
}

func serve(lib library, verb string, args []string) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	switch verb {
	case "produce":
		records, err := readRecords(args[2])
		if err != nil {
			return err
		}
		return lib.produce(ctx, args[0], args[1], records)
	case "transact":
		var transactions [][]record
		for _, path := range args[1:] {
			records, err := readRecords(path)
			if err != nil {
				return err
			}
			transactions = append(transactions, records)
		}
		return lib.(transactor).transact(ctx, args[0], transactions)
	case "consume":
		go func() {
			requests.Scan()
			cancel()
		}()
		return lib.consume(ctx, args[0], args[1:])
	case "create", "grow":
		partitions, err := strconv.Atoi(args[1])
		if err != nil {
			return err
		}
		if verb == "grow" {
			return lib.grow(ctx, args[0], partitions)
		}
		replicas, err := strconv.Atoi(args[2])
		if err != nil {
			return err
		}
		return lib.create(ctx, args[0], partitions, replicas, args[3], args[4])
	case "set":
		return lib.set(ctx, args[0], args[1], args[2])
	case "delete":
		return lib.delete(ctx, args[0])
	case "get":
		return printOne(lib.get(ctx, args[0], args[1]))
	case "partitions":
		return printOne(lib.partitions(ctx, args[0]))
	case "topics":
		return printAll(lib.topics(ctx))
	case "groups":
		return printAll(lib.groups(ctx))
	case "versions":
		return printAll(saramaVersions(), nil)
	}
	return fmt.Errorf("unknown request %q", verb)
}

func readRecords(path string) (records []record, err error) {
	data, err := os.ReadFile(path)
	for line := range strings.Lines(string(data)) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		records = append(records, record{[]byte(key), []byte(value)})
	}
	return records, err
}

func printRecord(topic string, partition int, offset int64, key, value []byte) {
	fmt.Printf("%s %d %d %s:%s\n", topic, partition, offset, key, value)
}

func printOne[T any](result T, err error) error { return printAll([]T{result}, err) }

func printAll[T any](results []T, err error) error {
	if err != nil {
		return err
	}
	for _, result := range results {
		fmt.Println(result)
	}
	return nil
}
