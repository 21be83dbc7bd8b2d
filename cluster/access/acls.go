package access

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Wildcard matches all, as a literal name or as a host.
	Wildcard = "*"
	everyone = "User:*"

	resourceTypes = kmsg.ACLResourceTypeUser + 1
)

// ACL allows or denies one operation to a principal.
type ACL struct {
	Name, Principal, Host string
	Type                  kmsg.ACLResourceType
	Pattern               kmsg.ACLResourcePatternType
	Operation             kmsg.ACLOperation
	Permission            kmsg.ACLPermissionType
}

// MaxName bounds the bytes of each name in an ACL or a quota.
const MaxName = 512

func (a *ACL) String() string {
	return fmt.Sprintf("%v %v on %v %v %q for %q from %q", a.Permission, a.Operation, a.Pattern, a.Type, a.Name, a.Principal, a.Host)
}

// Check refuses an ACL that cannot be stored.
func (a *ACL) Check() error {
	numbers := Filter{Type: a.Type, Pattern: a.Pattern, Operation: a.Operation, Permission: a.Permission}
	switch {
	case !numbers.Known() || a.Type == kmsg.ACLResourceTypeAny || a.Pattern < kmsg.ACLResourcePatternTypeLiteral ||
		a.Operation == kmsg.ACLOperationAny || a.Permission == kmsg.ACLPermissionTypeAny:
		return errors.New("it needs one known resource type, pattern type, operation and permission; ANY and MATCH are for filters")
	case max(len(a.Name), len(a.Principal), len(a.Host)) > MaxName:
		return fmt.Errorf("its name, principal and host may each have at most %d bytes", MaxName)
	case a.Type == kmsg.ACLResourceTypeCluster && a.Name != ClusterName:
		return fmt.Errorf("the cluster's name is %s, not %q", ClusterName, a.Name)
	case a.Name == "" || a.Host == "":
		return errors.New("its name or its host is empty; use * for all")
	case !strings.Contains(a.Principal, ":"):
		return fmt.Errorf("the principal %q has no type; write it like User:alice", a.Principal)
	case strings.Contains(a.Host, "/") && hostKey(a.Host)[0] == noHost:
		return fmt.Errorf("the host %q is not a network like 10.0.0.0/8", a.Host)
	}
	return nil
}

// reach returns the name under which the ACL is indexed, and whether it covers all that begin so.
func (a *ACL) reach() (name string, prefix bool) {
	if a.Pattern == kmsg.ACLResourcePatternTypeLiteral && a.Name == Wildcard {
		return "", true
	}
	return a.Name, a.Pattern == kmsg.ACLResourcePatternTypePrefixed
}

// entryKey tells apart the ACLs of one resource.
func (a *ACL) entryKey() string {
	return a.Principal + a.Host + string([]byte{byte(len(a.Host) >> 8), byte(len(a.Host)), byte(a.Operation), byte(a.Permission)})
}

// operations has the bit of each operation's number, as replies do.
type operations uint32

// verdict is what some ACLs name, with All spelled out.
type verdict struct{ allowed, denied operations }

func (v *verdict) add(other verdict) {
	v.allowed, v.denied = v.allowed|other.allowed, v.denied|other.denied
}

// rule is what one principal may do from one host with one name.
type rule struct {
	literal, prefixed verdict
	acls              []*ACL
}

func newRule(acls []*ACL) *rule {
	if len(acls) == 0 {
		return nil
	}
	r := &rule{acls: acls}
	for _, a := range acls {
		named, v := operations(1)<<a.Operation, &r.literal
		if a.Operation == kmsg.ACLOperationAll {
			named = ^operations(0)
		}
		if _, prefix := a.reach(); prefix {
			v = &r.prefixed
		}
		if a.Permission == kmsg.ACLPermissionTypeAllow {
			v.allowed |= named
		} else {
			v.denied |= named
		}
	}
	return r
}

// open returns the operations that the rule allows on some name, unless another rule denies them.
func (r *rule) open() operations {
	if r == nil {
		return 0
	}
	return (r.prefixed.allowed | r.literal.allowed&^r.literal.denied) &^ r.prefixed.denied
}

type (
	// rules are by name, and marked with what they leave open.
	rules = trie[*rule]
	// hosts are by hostKey.
	hosts = trie[*rules]
	// entries are the ACLs of one resource, by entryKey.
	entries = trie[*ACL]
)

// index has the ACLs of one type of resource, twice.
type index struct {
	// principals answers checks.
	principals *trie[*hosts]
	// literal and prefixed answer filters. They are by name, and the wildcard is the empty prefix.
	literal, prefixed *trie[*entries]
}

func (x *index) resources(prefix bool) **trie[*entries] {
	if prefix {
		return &x.prefixed
	}
	return &x.literal
}

// guards reports whether any ACL, for whomever, covers the name.
func (x *index) guards[S text](name S) bool {
	for at := x.literal.first(name); at != nil; at = at.next(name) {
		if len(at.key) == len(name) {
			return true
		}
	}
	return x.prefixed.first(name) != nil
}

const (
	// maxHostKey is the length of an IPv6 address's key.
	maxHostKey = 1 + 128
	// noHost starts the key of a host that is neither address nor network, and so matches nobody.
	noHost = '?'
)

// appendHostKey spells out the family and the first bits of an address, so that a network's key is a prefix of its addresses'.
func appendHostKey(dst []byte, ip netip.Addr, bits int) []byte {
	raw := ip.As16()
	dst = append(dst, byte(ip.BitLen()))
	for at := 128 - ip.BitLen(); bits > 0; at, bits = at+1, bits-1 {
		dst = append(dst, raw[at/8]>>(7-at%8)&1)
	}
	return dst
}

// hostKey is empty for the wildcard.
func hostKey(host string) string {
	if host == Wildcard {
		return ""
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return string(appendHostKey(nil, ip.Unmap(), ip.Unmap().BitLen()))
	}
	if network, err := netip.ParsePrefix(host); err == nil {
		return string(appendHostKey(nil, network.Addr(), network.Bits()))
	}
	return string(noHost) + host
}

// ACLs is a set of them.
type ACLs struct {
	byType [resourceTypes]*index
	count  int
	// allowIfNone opens the resources that no ACL covers.
	allowIfNone bool
}

var noIndex index

func (s *ACLs) of(kind kmsg.ACLResourceType) *index {
	if kind < 0 || kind >= resourceTypes || s.byType[kind] == nil {
		return &noIndex
	}
	return s.byType[kind]
}

// Len counts the ACLs.
func (s *ACLs) Len() int { return s.count }

// Has reports whether the set has exactly that ACL.
func (s *ACLs) Has(a *ACL) bool {
	name, prefix := a.reach()
	return (*s.of(a.Type).resources(prefix)).get(name).get(a.entryKey()) != nil
}

// With returns the set with an ACL that passes Check, which it keeps.
func (s *ACLs) With(a *ACL) *ACLs {
	if s.Has(a) {
		return s
	}
	return s.change(a, a, +1)
}

// Without returns the set without an ACL.
func (s *ACLs) Without(a *ACL) *ACLs {
	if !s.Has(a) {
		return s
	}
	return s.change(a, nil, -1)
}

// change puts stored, which is a or nil, in the place of a.
func (s *ACLs) change(a, stored *ACL, growth int) *ACLs {
	x := *s.of(a.Type)
	name, prefix := a.reach()
	resources := x.resources(prefix)
	*resources = put(*resources, name, put((*resources).get(name), a.entryKey(), stored))

	host := hostKey(a.Host)
	byHost := x.principals.get(a.Principal)
	byName := byHost.get(host)
	var acls []*ACL
	if old := byName.get(name); old != nil {
		acls = slices.DeleteFunc(slices.Clone(old.acls), func(other *ACL) bool { return *other == *a })
	}
	if stored != nil {
		acls = append(acls, stored)
	}
	r := newRule(acls)
	x.principals = put(x.principals, a.Principal, put(byHost, host, byName.set(name, r, r != nil, r.open())))

	next := *s
	next.byType[a.Type], next.count = &x, s.count+growth
	return &next
}
