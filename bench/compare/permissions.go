package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/bench/compare/machine"
	"pandad/bench/load"
)

const (
	aclCount  = 10_000
	teamCount = 500
	loadUser  = "load"
	// Neither topic exists. The load's user has no ACL for the first, and a denial for the second that beats its prefix.
	foreignTopic   = "team-000.events-0"
	forbiddenTopic = load.NamePrefix + "forbidden"
)

// acl is comparable, unlike kmsg's.
type acl struct {
	user       string
	permission kmsg.ACLPermissionType
	operation  kmsg.ACLOperation
	kind       kmsg.ACLResourceType
	pattern    kmsg.ACLResourcePatternType
	name, host string
}

// sharedACLs are those of a cluster that many teams share with the load.
func sharedACLs() (all []acl) {
	const (
		allow, deny       = kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny
		literal, prefixed = kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed
		topic, group      = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup
		read, write       = kmsg.ACLOperationRead, kmsg.ACLOperationWrite
	)
	for _, operation := range []kmsg.ACLOperation{kmsg.ACLOperationCreate, kmsg.ACLOperationDelete, read, write} {
		all = append(all, acl{"User:" + loadUser, allow, operation, topic, prefixed, load.NamePrefix, "*"})
	}
	all = append(all,
		acl{"User:" + loadUser, deny, kmsg.ACLOperationAll, topic, literal, forbiddenTopic, "*"},
		// Without it Kafka goes through all ACLs for each new producer.
		acl{"User:" + loadUser, allow, kmsg.ACLOperationIdempotentWrite, kmsg.ACLResourceTypeCluster, literal, "kafka-cluster", "*"},
	)
	// The teams' names sort on both sides of the load's, in case a broker's search favours one end.
	name := func(team int) string { return fmt.Sprintf("%s-%03d", []string{"team", "crew"}[team%2], team%teamCount) }
	for team := range teamCount {
		user, own := "User:"+name(team), name(team)+"."
		all = append(all,
			acl{user, allow, kmsg.ACLOperationAll, topic, prefixed, own, "*"},
			acl{user, allow, read, group, prefixed, own, "*"},
			acl{user, allow, write, kmsg.ACLResourceTypeTransactionalId, prefixed, own, "*"},
			acl{user, allow, read, topic, prefixed, name(team+1) + ".public.", "*"},
			acl{user, deny, write, topic, prefixed, own + "archive.", "192.0.2.1"},
		)
		if team%50 == 0 {
			all = append(all, acl{user, allow, read, topic, prefixed, load.NamePrefix, "*"})
		}
	}
	for i := 0; len(all) < aclCount; i++ {
		team, round := i%teamCount, i/teamCount
		all = append(all, acl{"User:" + name(team), allow, read, topic, literal, fmt.Sprint(name(team+round), ".events-", round), "*"})
	}
	return all
}

// provision gives a new broker the load's user and the ACLs, and returns once it enforces them.
func (b *broker) provision(ctx context.Context) error {
	acls := sharedACLs()
	return b.withClient(func(operator *kgo.Client) error {
		user := b.secrets.user
		stored, err := kadm.NewClient(operator).AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{
			{User: user.User, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: user.Pass},
		})
		if err := cmp.Or(err, stored.Error()); err != nil {
			return fmt.Errorf("adding the load's user: %w", err)
		}
		if err := createACLs(ctx, operator, acls); err != nil {
			return fmt.Errorf("adding ACLs: %w", err)
		}
		// Kafka applies changes after it has replied.
		machine.Await(ctx, 100*time.Millisecond, 20*time.Second, func() bool {
			err = checkACLs(ctx, operator, acls)
			return err == nil
		})
		return cmp.Or(ctx.Err(), err, b.checkLogin(ctx), b.checkDenials(ctx))
	})
}

func createACLs(ctx context.Context, operator *kgo.Client, acls []acl) error {
	for some := range slices.Chunk(acls, 1000) {
		request := kmsg.NewPtrCreateACLsRequest()
		for _, a := range some {
			request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
				Principal: a.user, PermissionType: a.permission, Operation: a.operation,
				ResourceType: a.kind, ResourcePatternType: a.pattern, ResourceName: a.name, Host: a.host,
			})
		}
		reply, err := request.RequestWith(ctx, operator)
		if err != nil {
			return err
		}
		for _, result := range reply.Results {
			if err := kerr.ErrorForCode(result.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkACLs fails unless the broker describes exactly those that are wanted.
func checkACLs(ctx context.Context, operator *kgo.Client, wanted []acl) error {
	reply, err := (&kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}).RequestWith(ctx, operator)
	if err == nil {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("describing ACLs: %w", err)
	}
	found := map[acl]bool{}
	for _, r := range reply.Resources {
		for _, a := range r.ACLs {
			found[acl{a.Principal, a.PermissionType, a.Operation, r.ResourceType, r.ResourcePatternType, r.ResourceName, a.Host}] = true
		}
	}
	if len(found) != len(wanted) || slices.ContainsFunc(wanted, func(a acl) bool { return !found[a] }) {
		return fmt.Errorf("its %d ACLs are not the %d that it was given", len(found), len(wanted))
	}
	return nil
}

// checkLogin shows that the broker looks at passwords.
func (b *broker) checkLogin(ctx context.Context) error {
	impostor := b.secrets.user
	impostor.Pass += "?"
	err := entrance{b.addresses, b.secrets.loginAs(impostor)}.withClient(func(client *kgo.Client) error { return client.Ping(ctx) })
	if !errors.Is(err, kerr.SaslAuthenticationFailed) {
		return fmt.Errorf("a wrong password was not refused as such, but gave: %v", err) //nolint:errorlint // it may be nil
	}
	return nil
}

// checkDenials shows that the ACLs bind the load's user.
func (b *broker) checkDenials(ctx context.Context) error {
	return entrance{b.addresses, b.security()}.withClient(func(client *kgo.Client) error {
		for _, topic := range []string{foreignTopic, forbiddenTopic} {
			if _, err := kadm.NewClient(client).CreateTopic(ctx, 1, -1, nil, topic); !errors.Is(err, kerr.TopicAuthorizationFailed) {
				return fmt.Errorf("creating topic %s was not denied, but gave: %v", topic, err) //nolint:errorlint // it may be nil
			}
		}
		return nil
	})
}
