package kafka

import (
	"fmt"
	"strings"
	"time"

	"pandad/reactor"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/cluster/access"
	"pandad/net/audit"
)

// Each handler checks its request against an access.Permit, in Kafka's order: before it looks for a resource, so that
// a refusal does not tell whether that exists. What was denied or changed then goes to the audit log.

const userPrefix = "User:"

// The operations and resources that most handlers ask about.
const (
	toRead            = kmsg.ACLOperationRead
	toWrite           = kmsg.ACLOperationWrite
	toCreate          = kmsg.ACLOperationCreate
	toDelete          = kmsg.ACLOperationDelete
	toAlter           = kmsg.ACLOperationAlter
	toDescribe        = kmsg.ACLOperationDescribe
	toDescribeConfigs = kmsg.ACLOperationDescribeConfigs
	toAlterConfigs    = kmsg.ACLOperationAlterConfigs

	aTopic       = kmsg.ACLResourceTypeTopic
	aGroup       = kmsg.ACLResourceTypeGroup
	aTransaction = kmsg.ACLResourceTypeTransactionalId
	theCluster   = kmsg.ACLResourceTypeCluster
)

var (
	topicDenied   = cluster.Refuse(kerr.TopicAuthorizationFailed, "Topic authorization failed.")
	groupDenied   = cluster.Refuse(kerr.GroupAuthorizationFailed, "Group authorization failed.")
	clusterDenied = cluster.Refuse(kerr.ClusterAuthorizationFailed, "Cluster authorization failed.")
)

func (c *client) become(principal string) {
	c.caller = &access.Caller{Principal: principal, Address: c.Address, Super: c.server.node.Settings.IsSuper(principal)}
	c.Trust()
}

// admit ends a login.
func (c *client) admit(principal, via string) {
	c.become(principal)
	c.server.counts.Logins++
	c.audit(audit.Event{Kind: audit.Login, Principal: principal, Via: via})
}

func (c *client) user() string { return strings.TrimPrefix(c.caller.Principal, userPrefix) }

// nobody is the caller of the few requests that come before a login.
var nobody = new(access.Caller)

func (c *client) permit() access.Permit {
	node := c.server.node
	switch {
	case !node.Settings.LoginOn:
		return access.Permit{}
	case c.caller == nil:
		return access.Permit{ACLs: node.Image().Access.ACLs, Caller: nobody}
	}
	return access.Permit{ACLs: node.Image().Access.ACLs, Caller: c.caller}
}

// mayOnCluster is a Demand.
func (op *controlOp) mayOnCluster(operation kmsg.ACLOperation) bool {
	return op.permit.Demand(operation, theCluster, access.ClusterName)
}

// mayOnAll reports whether a permission on the cluster spares the caller those on single resources.
func (op *controlOp) mayOnAll(operation kmsg.ACLOperation) bool {
	return op.permit.May(operation, theCluster, access.ClusterName)
}

// mayOnConfig is a Demand on the resource that has settings.
func (op *controlOp) mayOnConfig(operation kmsg.ACLOperation, kind kmsg.ConfigResourceType, name string) *cluster.Refusal {
	resource, why := theCluster, clusterDenied
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		resource, why = aTopic, topicDenied
	case kmsg.ConfigResourceTypeGroupConfig:
		resource, why = aGroup, groupDenied
	case kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger, kmsg.ConfigResourceTypeClientMetrics:
		name = access.ClusterName
	default:
		return cluster.RefuseResource(kind)
	}
	if op.permit.Demand(operation, resource, name) {
		return nil
	}
	return why
}

// changed adds to the request's line in the audit log.
func (op *controlOp) changed(format string, args ...any) {
	if op.shard.Audit != nil {
		op.changes = append(op.changes, fmt.Sprintf(format, args...))
	}
}

// awaitController runs work as Node.AwaitController does. A change that is reported as timed out may yet take effect.
func (op *controlOp) awaitController(work func(*cluster.Controller, *reactor.Flow)) {
	op.server.node.AwaitController(op.Flow, func(c *cluster.Controller, f *reactor.Flow) {
		before := c.Unconfirmed()
		if work(c, f); c.Unconfirmed() != before {
			op.changed("made a change that no majority has confirmed, and that may yet take effect")
		}
	})
}

// changeLine may run off the shard. It returns nil if nothing has changed.
func (op *controlOp) changeLine(at int64) []byte {
	if op.changes == nil {
		return nil
	}
	c := op.client
	return audit.Event{
		Time: time.UnixMilli(at), Kind: audit.Changed, Principal: c.caller.Principal, Address: c.Address, Via: kmsg.NameForKey(op.header.Key), Changes: op.changes,
	}.Line()
}

// takeDenials adds those of a call that the request has made.
func (op *controlOp) takeDenials(from *access.Permit) {
	if op.permit.Denials == 0 {
		op.permit.Denied = from.Denied
	}
	op.permit.Denials += from.Denials
}

// noteDenials is for the end of a request.
func (c *client) noteDenials(key int16, permit *access.Permit) {
	if permit.Denials == 0 {
		return
	}
	c.server.counts.Denials++
	first := &permit.Denied
	c.audit(audit.Event{
		Kind: audit.Denied, Principal: c.caller.Principal, Via: kmsg.NameForKey(key), Denials: permit.Denials,
		Operation: first.Operation.String(), Resource: first.Type.String() + ":" + first.Name,
	})
}

func (c *client) audit(event audit.Event) {
	s := c.server.shard
	if omitted, ok := c.server.audited.Admit(event.Kind, s.Now()); ok && s.Audit != nil {
		event.Time, event.Address, event.Omitted = time.UnixMilli(s.WallMillis()), c.Address, omitted
		_, _ = s.Audit.Write(event.Line()) // it counts what it drops
	}
}
