package chaos

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/tests/history"
)

// admin makes changes that nothing undoes. A consumer's next commit would hide the loss of its last, so each of these
// commits goes to a new group.
type admin struct {
	*workload
	client         *kadm.Client
	topics, groups []string
}

func (a *admin) start() {
	a.writers.every(2*time.Second, a.createTopic)
	a.writers.every(200*time.Millisecond, a.commitOffset)
}

// attempt takes every error for an unknown outcome, since the client may have retried.
func (a *admin) attempt(ctx context.Context, name string, change func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTime)
	defer cancel()
	outcome := history.Done
	if change(ctx) != nil {
		outcome = history.Unknown
	}
	a.history.Changed(name, outcome)
}

func (a *admin) createTopic(ctx context.Context) {
	name := fmt.Sprint("topic-", len(a.topics))
	a.topics = append(a.topics, name)
	a.attempt(ctx, name, func(ctx context.Context) error {
		_, err := a.client.CreateTopic(ctx, 1, -1, nil, name)
		return err
	})
}

func (a *admin) commitOffset(ctx context.Context) {
	name, offsets := fmt.Sprint("commit-", len(a.groups)), kadm.Offsets{}
	offsets.AddOffset(topicName, 0, int64(len(a.groups)), -1)
	a.groups = append(a.groups, name)
	a.attempt(ctx, name, func(ctx context.Context) error { return a.client.CommitAllOffsets(ctx, name, offsets) })
}

// seek looks for every change.
func (a *admin) seek() error {
	ctx, cancel := context.WithTimeout(a.t.Context(), attemptTime)
	defer cancel()
	topics, err := a.client.ListTopics(kadm.WithAuthorizedOps(ctx)) // which bypasses the client's cache
	if err != nil {
		return err
	}
	for _, name := range a.topics {
		a.history.Sought(name, topics.Has(name))
	}
	answers := a.client.FetchManyOffsets(ctx, a.groups...)
	for i, name := range a.groups {
		answer, answered := answers[name]
		if !answered || answer.Err != nil && !errors.Is(answer.Err, kerr.GroupIDNotFound) {
			return fmt.Errorf("no offsets of %s: %w", name, answer.Err)
		}
		offset, found := answer.Fetched.Lookup(topicName, 0)
		a.history.Sought(name, found && offset.Err == nil && offset.At == int64(i))
	}
	return nil
}
