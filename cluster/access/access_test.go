package access

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"pandad/tests/harness/check"
)

const (
	topic    = kmsg.ACLResourceTypeTopic
	literal  = kmsg.ACLResourcePatternTypeLiteral
	prefixed = kmsg.ACLResourcePatternTypePrefixed
	allow    = kmsg.ACLPermissionTypeAllow
	deny     = kmsg.ACLPermissionTypeDeny
	read     = kmsg.ACLOperationRead
	write    = kmsg.ACLOperationWrite
)

var (
	someName      = rapid.OneOf(rapid.StringMatching(`[ab]{1,3}`), rapid.SampledFrom([]string{"*", "*a", "h"}))
	somePrincipal = rapid.SampledFrom([]string{"User:a", "User:a", "User:ab", "User:*", "Group:*"})
	someHost      = rapid.SampledFrom([]string{"*", "*", "*", "10.0.0.1", "10.0.0.0/8", "10.0.0.9/30", "0.0.0.0/0", "::1", "0:0:0:0:0:0:0:1", "::/0", "b*"})
	someAddress   = rapid.Map(rapid.SampledFrom([]string{"10.0.0.1", "::ffff:10.0.0.1", "10.0.0.11", "11.0.0.1", "::1", "fe80::1%eth0"}), netip.MustParseAddr)
	someType      = rapid.SampledFrom([]kmsg.ACLResourceType{topic, topic, topic, kmsg.ACLResourceTypeGroup})
	someOperation = rapid.SampledFrom([]kmsg.ACLOperation{
		read, write, write, kmsg.ACLOperationAll, kmsg.ACLOperationDescribe, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete,
		kmsg.ACLOperationAlter, kmsg.ACLOperationAlterConfigs, kmsg.ACLOperationDescribeConfigs,
	})
	someACL = rapid.Custom(func(t *rapid.T) ACL {
		return ACL{
			someName.Draw(t, "name"), somePrincipal.Draw(t, "principal"), someHost.Draw(t, "host"), someType.Draw(t, "type"),
			oneOf(t, literal, prefixed), someOperation.Draw(t, "operation"), oneOf(t, allow, allow, deny),
		}
	})
)

func oneOf[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "choice") }

// scan is the reference: a list that is read through for every question.
type scan struct {
	acls        []ACL
	allowIfNone bool
	caller      *Caller
}

func covers(a ACL, kind kmsg.ACLResourceType, name string) bool {
	return a.Type == kind && (a.Pattern == literal && (a.Name == name || a.Name == "*") || a.Pattern == prefixed && strings.HasPrefix(name, a.Name))
}

func (s scan) concerns(a ACL) bool {
	ip := s.caller.Address.Unmap().WithZone("")
	address, _ := netip.ParseAddr(a.Host)
	network, _ := netip.ParsePrefix(a.Host)
	return (a.Principal == s.caller.Principal || a.Principal == "User:*") && (a.Host == "*" || address == ip || network.Contains(ip))
}

var impliedBy = map[kmsg.ACLOperation][]kmsg.ACLOperation{
	kmsg.ACLOperationDescribe:        {read, write, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter},
	kmsg.ACLOperationDescribeConfigs: {kmsg.ACLOperationAlterConfigs},
}

func (s scan) may(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	guarded, allowed := false, false
	for _, a := range s.acls {
		if !covers(a, kind, name) {
			continue
		}
		if guarded = true; !s.concerns(a) {
			continue
		}
		named := a.Operation == op || a.Operation == kmsg.ACLOperationAll
		if named && a.Permission == deny {
			return false
		}
		allowed = allowed || a.Permission == allow && (named || slices.Contains(impliedBy[op], a.Operation))
	}
	return allowed || !guarded && s.allowIfNone
}

// mayAny tries a name for each ACL, and one below it that no other ACL names.
func (s scan) mayAny(op kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	closed := scan{s.acls, false, s.caller}
	return s.may(op, kind, "hardcode") || slices.ContainsFunc(s.acls, func(a ACL) bool {
		return closed.may(op, kind, a.Name) || closed.may(op, kind, a.Name+"z") || closed.may(op, kind, "z")
	})
}

// build makes random changes to a set and to a list.
func build(t *rapid.T) (*ACLs, scan) {
	s := scan{allowIfNone: rapid.Bool().Draw(t, "open"), caller: &Caller{Principal: "User:a", Address: someAddress.Draw(t, "address")}}
	set := NewPolicy(nil, s.allowIfNone).ACLs
	for range rapid.IntRange(0, 60).Draw(t, "changes") {
		a, before, count := someACL.Draw(t, "ACL"), set, len(s.acls)
		remove := oneOf(t, false, false, true)
		if remove && count > 0 && oneOf(t, true, true, false) {
			a = oneOf(t, s.acls...)
		}
		if s.acls = slices.DeleteFunc(s.acls, func(other ACL) bool { return other == a }); remove {
			set = set.Without(&a)
		} else {
			set, s.acls = set.With(&a), append(s.acls, a)
		}
		if set.Len() != len(s.acls) || len(slices.Collect(before.Candidates(&Everything))) != count {
			t.Fatalf("the set has %d ACLs for %d, or the one before it has changed", set.Len(), len(s.acls))
		}
	}
	return set, s
}

func TestChecksAgreeWithAScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		set, s := build(t)
		p := Permit{ACLs: set, Caller: s.caller}
		for range 30 {
			kind, name := someType.Draw(t, "type"), oneOf(t, "", someName.Draw(t, "name"), someName.Draw(t, "name")+"ab")
			var listed int32
			for op := read; op <= twoPhaseCommit; op++ {
				want := s.may(op, kind, name)
				if p.May(op, kind, name) != want || p.May(op, kind, []byte(name)) != want {
					t.Fatalf("%v on %v %q should be %v", op, kind, name, want)
				}
				if want {
					listed |= 1 << op & int32(meaningful[kind])
				}
			}
			if got := p.Operations(kind, name); got != listed {
				t.Fatalf("the operations on %v %q are %b, not %b", kind, name, got, listed)
			}
		}
		for _, op := range []kmsg.ACLOperation{read, write, kmsg.ACLOperationCreate} {
			if want := s.mayAny(op, topic); p.MayAny(op, topic) != want {
				t.Fatalf("%v on any topic should be %v", op, want)
			}
		}
	})
}

func TestFiltersAgreeWithAScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		set, s := build(t)
		for range 20 {
			like := oneOf(t, append(s.acls, someACL.Draw(t, "ACL"))...)
			f := &Filter{
				oneOf(t, nil, &like.Name, new(like.Name+"a")), oneOf(t, nil, &like.Principal), oneOf(t, nil, &like.Host), oneOf(t, Everything.Type, like.Type),
				oneOf(t, Everything.Pattern, kmsg.ACLResourcePatternTypeMatch, like.Pattern), oneOf(t, Everything.Operation, like.Operation), oneOf(t, Everything.Permission, like.Permission),
			}
			found := map[ACL]int{}
			for a := range set.Candidates(f) {
				found[*a]++
			}
			for _, a := range s.acls {
				if f.Matches(&a) && found[a] != 1 {
					t.Fatalf("%v is a candidate %d times", &a, found[a])
				}
				applies := Filter{Name: f.Name, Type: a.Type, Pattern: kmsg.ACLResourcePatternTypeMatch, Operation: a.Operation, Permission: a.Permission}
				if applies.Matches(&a) != (f.Name == nil || covers(a, a.Type, *f.Name)) {
					t.Fatalf("MATCH is wrong about %v", &a)
				}
			}
		}
		for _, a := range s.acls {
			set = set.Without(&a)
		}
		if *set.of(topic) != noIndex {
			t.Fatalf("an emptied set keeps %+v", set.of(topic))
		}
	})
}

func TestOnlyTheFirstDenialIsKept(t *testing.T) {
	p := Permit{ACLs: new(ACLs).With(&ACL{"a", "User:a", "*", topic, literal, read, allow}), Caller: &Caller{Principal: "User:a"}}
	name := []byte("b")
	got := []bool{p.Demand(read, topic, "a"), p.May(read, topic, "c"), p.Demand(write, topic, name), p.Demand(read, topic, "d")}
	name[0] = 'x'
	check.Equal(t, "answers", got, []bool{true, false, false, false})
	check.Equal(t, "denial", p.Denied, Denial{write, topic, "b"})
	check.Equal(t, "denials", p.Denials, 2)
}

func TestNothingStopsASuperuserOrAZeroPermit(t *testing.T) {
	denied := new(ACLs).With(&ACL{"*", "User:*", "*", topic, literal, kmsg.ACLOperationAll, deny})
	for _, p := range []Permit{{}, {ACLs: denied, Caller: &Caller{Principal: "User:a", Super: true}}} {
		check.Equal(t, "may", p.Demand(read, topic, "a") && p.MayAny(write, topic), true)
		check.Equal(t, "operations", p.Operations(topic, "a"), 0b1101_1111_1000)
	}
}

// shapes give the nth of many ACLs. In each, User:user-7 may write to topic-7-orders from 10.0.0.7.
var shapes = map[string]func(n int) *ACL{
	"one topic each": func(n int) *ACL {
		return &ACL{fmt.Sprint("topic-", n, "-orders"), fmt.Sprint("User:user-", n), "*", topic, literal, write, allow}
	},
	"one topic for all": func(n int) *ACL {
		return &ACL{"topic-7-orders", fmt.Sprint("User:user-", n), "*", topic, literal, write, allow}
	},
	"prefixes of one user": func(n int) *ACL {
		return &ACL{fmt.Sprint("topic-", n), "User:user-7", "*", topic, prefixed, write, allow}
	},
	"hosts of one user": func(n int) *ACL {
		return &ACL{"topic-7-orders", "User:user-7", fmt.Sprintf("10.%d.%d.%d", n>>16, byte(n>>8), byte(n)), topic, literal, write, allow}
	},
}

func permitOf(shape func(int) *ACL, count int) Permit {
	set := NewPolicy(nil, true).ACLs
	for n := range count {
		set = set.With(shape(n))
	}
	return Permit{ACLs: set, Caller: &Caller{Principal: "User:user-7", Address: netip.MustParseAddr("10.0.0.7")}}
}

func TestLookupsAllocateNothing(t *testing.T) {
	long := []byte("topic-7" + strings.Repeat("x", 1000))
	for name, shape := range shapes {
		p := permitOf(func(n int) *ACL {
			if a := shape(n); n > 0 {
				return a
			}
			return &ACL{string(long), "User:*", "10.0.0.0/8", topic, prefixed, write, deny}
		}, 100)
		p.Denials = 1
		check.Equal(t, name, testing.AllocsPerRun(10, func() {
			if !p.Demand(write, topic, "topic-7-orders") || p.Demand(write, topic, long) || !p.MayAny(write, topic) || p.Operations(topic, "topic-7-orders") == 0 {
				t.Errorf("%s: a wrong answer", name)
			}
		}), 0)
	}
	ip := netip.MustParseAddr("2001:db8::1")
	quotas := new(Quotas).With(&Quota{User: Part{Scope: Default}, Bytes: [2]float64{1, 1}}).With(&Quota{IP: Part{Named, ip.String()}, Connections: 1})
	check.Equal(t, "quotas", testing.AllocsPerRun(10, func() {
		if _, limited := quotas.Connections(ip); !limited || quotas.Bytes(Fetch, "a", "b").PerSecond != 1 {
			t.Error("a quota is missing")
		}
	}), 0)
}

func BenchmarkACLs(b *testing.B) {
	name := []byte("topic-7-orders")
	for _, shape := range slices.Sorted(maps.Keys(shapes)) {
		for _, count := range []int{10, 10_000, 100_000} {
			p := permitOf(shapes[shape], count)
			p.ACLs.allowIfNone = false
			further := shapes[shape](count)
			run := func(what string, work func() bool) {
				b.Run(fmt.Sprint(what, "/", shape, "/", count), func(b *testing.B) {
					for b.ReportAllocs(); b.Loop(); {
						if !work() {
							b.Fatal("a wrong answer")
						}
					}
				})
			}
			run("check", func() bool { return p.May(write, topic, name) })
			run("any", func() bool { return !p.MayAny(read, topic) })
			run("add", func() bool { return p.ACLs.With(further).Len() > count })
		}
	}
}

func TestTheStrongestQuotaWins(t *testing.T) {
	user, client, anyone := Part{Named, "u"}, Part{Named, "c"}, Part{Scope: Default}
	strongestFirst := []Entity{
		{User: user, Client: client}, {User: user, Client: anyone}, {User: user},
		{User: anyone, Client: client}, {User: anyone, Client: anyone}, {User: anyone}, {Client: client}, {Client: anyone},
	}
	quotas := new(Quotas)
	for i, e := range strongestFirst {
		quotas = quotas.With(&Quota{Entity: e, Bytes: [2]float64{Produce: float64(i + 1)}})
	}
	check.Equal(t, "for strangers", quotas.Bytes(Produce, "uu", ""), Rate{5, true, true})
	check.Equal(t, "the other way", quotas.Bytes(Fetch, "u", "c"), Rate{})
	for i, e := range strongestFirst {
		check.Equal(t, "rate", quotas.Bytes(Produce, "u", "c"), Rate{float64(i + 1), e.User != Part{}, e.Client != Part{}})
		quotas = quotas.With(&Quota{Entity: e})
	}
	check.Equal(t, "emptied", quotas.Empty() && *quotas == Quotas{}, true)
}

func TestAnAddressHasOneQuotaHoweverSpelled(t *testing.T) {
	quotas := new(Quotas).With(&Quota{IP: Part{Named, "::1"}, Connections: 1}).With(&Quota{IP: Part{Named, "0:0:0:0:0:0:0:1"}, Connections: 2}).
		With(&Quota{IP: Part{Named, "10.0.0.1"}, Connections: 3})
	rates := func() (all []float64) {
		for _, ip := range []string{"::1", "::ffff:10.0.0.1", "10.0.0.2"} {
			if rate, limited := quotas.Connections(netip.MustParseAddr(ip)); limited {
				all = append(all, rate)
			}
		}
		return all
	}
	check.Equal(t, "entities", quotas.Len(), 2)
	check.Equal(t, "rates", rates(), []float64{2, 3})
	quotas = quotas.With(&Quota{IP: Part{Scope: Default}, Connections: 4})
	check.Equal(t, "with a default", rates(), []float64{2, 3, 4})
}

func TestTheSuperuserHidesAStoredUser(t *testing.T) {
	user := func(name string, iterations int32) *User {
		return &User{Name: name, Credentials: [3]*Credential{SHA256: {Iterations: iterations}}}
	}
	policy := NewPolicy(user("root", 1), false)
	check.Equal(t, "stored at first", policy.Stored(), false)
	policy.Users = policy.Users.With(user("root", 2)).With(user("a", 3)).With(user("b", 4)).With(&User{Name: "b"})
	check.Equal(t, "all", slices.Collect(policy.Users.All()), []*User{user("root", 1), user("a", 3)})
	check.Equal(t, "stored", slices.Collect(policy.Users.Stored()), []*User{user("a", 3), user("root", 2)})
	check.Equal(t, "credentials", []*Credential{policy.Users.Credential("root", SHA256), policy.Users.Credential("a", SHA512), policy.Users.Credential("a", 9)},
		[]*Credential{{Iterations: 1}, nil, nil})
}
