package access

import (
	"net/netip"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Anonymous is the principal where nobody logs in.
	Anonymous = "User:ANONYMOUS"
	// ClusterName is the name of the one resource of its type.
	ClusterName = "kafka-cluster"

	// twoPhaseCommit is the last operation that Kafka knows.
	twoPhaseCommit kmsg.ACLOperation = 15
)

// Caller is who sent a request.
type Caller struct {
	// Principal is like "User:alice".
	Principal string
	Address   netip.Addr
	Super     bool
}

// Denial is something that a caller was refused.
type Denial struct {
	Operation kmsg.ACLOperation
	Type      kmsg.ACLResourceType
	Name      string
}

// Permit checks one request by the rules of Kafka's StandardAuthorizer. The zero Permit allows everything.
type Permit struct {
	ACLs   *ACLs
	Caller *Caller
	// Denied is the first of the Denials.
	Denied  Denial
	Denials int
}

const (
	mayRead            = operations(1) << kmsg.ACLOperationRead
	mayWrite           = operations(1) << kmsg.ACLOperationWrite
	mayCreate          = operations(1) << kmsg.ACLOperationCreate
	mayDelete          = operations(1) << kmsg.ACLOperationDelete
	mayAlter           = operations(1) << kmsg.ACLOperationAlter
	mayDescribe        = operations(1) << kmsg.ACLOperationDescribe
	mayDescribeConfigs = operations(1) << kmsg.ACLOperationDescribeConfigs
	mayAlterConfigs    = operations(1) << kmsg.ACLOperationAlterConfigs
	mayConfigure       = mayDescribeConfigs | mayAlterConfigs
)

// meaningful has the operations that replies list for each type.
var meaningful = [resourceTypes]operations{
	kmsg.ACLResourceTypeTopic:           mayRead | mayWrite | mayCreate | mayDelete | mayAlter | mayDescribe | mayConfigure,
	kmsg.ACLResourceTypeGroup:           mayRead | mayDelete | mayDescribe | mayConfigure,
	kmsg.ACLResourceTypeCluster:         mayCreate | mayAlter | mayDescribe | mayConfigure | 1<<kmsg.ACLOperationClusterAction | 1<<kmsg.ACLOperationIdempotentWrite,
	kmsg.ACLResourceTypeTransactionalId: mayWrite | mayDescribe | 1<<twoPhaseCommit,
}

func (p *Permit) unlimited() bool { return p.ACLs == nil || p.Caller.Super }

// eachScope visits the rules that are about the caller, by name or as anyone, for each host that matches.
func (p *Permit) eachScope(kind kmsg.ACLResourceType, visit func(*rules)) {
	principals := p.ACLs.of(kind).principals
	for _, principal := range [...]string{p.Caller.Principal, everyone} {
		switch byHost := principals.get(principal); {
		case byHost == nil:
		case byHost.key == "" && len(byHost.children) == 0: // only the wildcard, as is usual
			visit(byHost.value)
		default:
			ip := p.Caller.Address.Unmap()
			key := appendHostKey(make([]byte, 0, maxHostKey), ip, ip.BitLen())
			for at := byHost.first(key); at != nil; at = at.next(key) {
				visit(at.value)
			}
		}
	}
}

// verdicts returns what the ACLs say about the name itself, and about all names that begin with it.
func (p *Permit) verdicts[S text](kind kmsg.ACLResourceType, name S) (literal, prefixed verdict) {
	p.eachScope(kind, func(byName *rules) {
		for at := byName.first(name); at != nil; at = at.next(name) {
			if prefixed.add(at.value.prefixed); len(at.key) == len(name) {
				literal.add(at.value.literal)
			}
		}
	})
	return literal, prefixed
}

func (p *Permit) granted[S text](kind kmsg.ACLResourceType, name S) operations {
	if p.unlimited() || p.ACLs.allowIfNone && !p.ACLs.of(kind).guards(name) {
		return ^operations(0)
	}
	v, prefixed := p.verdicts(kind, name)
	// Only allowing implies anything.
	if v.add(prefixed); v.allowed&(mayRead|mayWrite|mayDelete|mayAlter) != 0 {
		v.allowed |= mayDescribe
	}
	if v.allowed&mayAlterConfigs != 0 {
		v.allowed |= mayDescribeConfigs
	}
	return v.allowed &^ v.denied
}

// May reports whether the caller may do something. It notes nothing, so it is for filtering lists.
func (p *Permit) May[S ~string | ~[]byte](op kmsg.ACLOperation, kind kmsg.ACLResourceType, name S) bool {
	return p.ACLs == nil || p.granted(kind, name)&(1<<op) != 0
}

// Demand is May, and notes a denial for the audit log.
func (p *Permit) Demand[S ~string | ~[]byte](op kmsg.ACLOperation, kind kmsg.ACLResourceType, name S) bool {
	if p.May(op, kind, name) {
		return true
	}
	if p.Denials++; p.Denials == 1 {
		p.Denied = Denial{op, kind, string(append([]byte(nil), name...))} // a string, too, may be part of the request's buffer
	}
	return false
}

// Operations returns the authorized operations of a resource, as replies have them.
func (p *Permit) Operations(kind kmsg.ACLResourceType, name string) int32 {
	return int32(p.granted(kind, name) & meaningful[kind])
}

// MayAny reports whether the caller may do something to at least one resource of a type, which need not exist.
func (p *Permit) MayAny(op kmsg.ACLOperation, kind kmsg.ACLResourceType) (found bool) {
	// Kafka tries this very name first, which decides where resources without ACLs are open.
	if p.May(op, kind, "hardcode") {
		return true
	}
	p.eachScope(kind, func(byName *rules) { found = found || p.anyOpen(1<<op, kind, byName) })
	return found
}

// anyOpen looks for a rule that allows op and that no denial covers. It skips the branches that cannot have one.
func (p *Permit) anyOpen(op operations, kind kmsg.ACLResourceType, branch *rules) bool {
	if branch.marks&op == 0 {
		return false
	}
	literal, prefixed := p.verdicts(kind, branch.key)
	if prefixed.denied&op != 0 {
		return false
	}
	if r := branch.value; r != nil && (r.prefixed.allowed|r.literal.allowed&^literal.denied)&op != 0 {
		return true
	}
	for _, child := range branch.children {
		if p.anyOpen(op, kind, child) {
			return true
		}
	}
	return false
}
