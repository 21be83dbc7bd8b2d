package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const flushMetric = "pandad_flush_seconds_count"

// flushes is how many journal flushes all of a pandad's shards have made.
func (b *broker) flushes(ctx context.Context) (total int64, err error) {
	for _, n := range b.nodes {
		count, err := scrapeFlushes(ctx, n.admin)
		if err != nil {
			return 0, fmt.Errorf("reading %s from %s: %w", flushMetric, n.admin, err)
		}
		total += count
	}
	return total, nil
}

func scrapeFlushes(ctx context.Context, addr string) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	return sumFlushes(reply.Body)
}

func sumFlushes(metrics io.Reader) (total int64, err error) {
	found := false
	lines := bufio.NewScanner(metrics)
	for lines.Scan() {
		if line := lines.Text(); strings.HasPrefix(line, flushMetric+"{") {
			count, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
			if err != nil {
				return 0, err
			}
			total, found = total+int64(count), true
		}
	}
	if lines.Err() == nil && !found {
		return 0, errors.New("the reply has no such metric")
	}
	return total, lines.Err()
}
