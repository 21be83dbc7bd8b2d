package security

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

// The differential test has what the APIs for ACLs, users and quotas share with Kafka's. These have the rest.

func TestStoredAccessSurvivesACrash(t *testing.T) {
	b := harness.Start(t, harness.Options{Login: true})
	admin := b.Dial(t)
	alice, acls := admin.AddUser("alice"), make([]harness.ACL, 10_000)
	for i := range acls {
		acls[i] = harness.Allowing(alice, kmsg.ACLOperationRead, kmsg.ACLResourceTypeGroup, fmt.Sprint("group-", i))
	}
	admin.AddACLs(acls...)
	admin.SetQuota("connection_creation_rate", 7, "ip", "2001:db8::1")
	admin.SetQuota("connection_creation_rate", 9, "ip", "2001:db8:0:0:0:0:0:1")
	b.Kill()
	b.Start()

	for group, want := range map[string]*kerr.Error{"group-9999": nil, "group-10000": kerr.GroupAuthorizationFailed} {
		find := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: group}
		check.Code(t, group, b.DialAs(t, alice).Call[*kmsg.FindCoordinatorResponse](find).ErrorCode, want)
	}
	admin = b.Dial(t)
	quota := check.One(t, admin.Call[*kmsg.DescribeClientQuotasResponse](new(kmsg.DescribeClientQuotasRequest)).Entries)
	check.Equal(t, "rate", check.One(t, quota.Values).Value, 9)
	users := check.Len(t, admin.Call[*kmsg.DescribeUserSCRAMCredentialsResponse](new(kmsg.DescribeUserSCRAMCredentialsRequest)).Results, 2)
	check.Equal(t, "users", []string{users[0].User, users[1].User}, []string{harness.Superuser.Name, alice.Name})
	const anything = 1
	all := kmsg.DeleteACLsRequestFilter{ResourceType: anything, ResourcePatternType: anything, Operation: anything, PermissionType: anything}
	deleted := admin.Call[*kmsg.DeleteACLsResponse](&kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{all}})
	check.Len(t, check.One(t, deleted.Results).MatchingACLs, len(acls))
}

func TestWhatCouldNotTakeEffectIsNotStored(t *testing.T) {
	admin := harness.Start(t, harness.Options{Login: true}).Dial(t)
	acl := func(op kmsg.ACLOperation, name string) kmsg.Request {
		return &kmsg.CreateACLsRequest{Version: 3, Creations: []harness.ACL{harness.Allowing(harness.User{Name: "a"}, op, kmsg.ACLResourceTypeTopic, name)}}
	}
	user := func(name string, salt, password int) kmsg.Request {
		return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: name, Mechanism: 1, Iterations: 4096, Salt: make([]byte, salt), SaltedPassword: make([]byte, password)},
		}}
	}
	quota := func(times int, kind, name, key string, value float64) kmsg.Request {
		return &kmsg.AlterClientQuotasRequest{Entries: slices.Repeat([]kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: kind, Name: &name}}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value}},
		}}, times)}
	}
	long := strings.Repeat("n", 513)
	for i, c := range []struct {
		request kmsg.Request
		want    *kerr.Error
	}{
		{acl(kmsg.ACLOperationRead, long), kerr.InvalidRequest},
		{acl(kmsg.ACLOperationAny, "a"), kerr.InvalidRequest},
		{acl(kmsg.ACLOperationUnknown, "a"), kerr.InvalidRequest},
		{&kmsg.DescribeACLsRequest{Version: 3}, kerr.InvalidRequest},
		{user(harness.Superuser.Name, 16, 32), kerr.UnacceptableCredential},
		{user(long, 16, 32), kerr.UnacceptableCredential},
		{user("a", 0, 32), kerr.UnacceptableCredential},
		{user("a", 257, 32), kerr.UnacceptableCredential},
		{user("a", 16, 64), kerr.UnacceptableCredential},
		{quota(1, "user", "a", "controller_mutation_rate", 1), kerr.InvalidRequest},
		{quota(1, "user", "a", "producer_byte_rate", math.NaN()), kerr.InvalidRequest},
		{quota(2, "user", "a", "producer_byte_rate", 1), kerr.InvalidRequest},
		{quota(1, "user", long, "producer_byte_rate", 1), kerr.InvalidRequest},
		{quota(1, "ip", "localhost", "connection_creation_rate", 1), kerr.InvalidRequest},
	} {
		check.Code(t, fmt.Sprint("request ", i), harness.ErrorCodes(admin.Call[kmsg.Response](c.request))[0], c.want)
	}
	check.Len(t, admin.Call[*kmsg.DescribeClientQuotasResponse](new(kmsg.DescribeClientQuotasRequest)).Entries, 0)
	check.Len(t, admin.Call[*kmsg.DescribeUserSCRAMCredentialsResponse](new(kmsg.DescribeUserSCRAMCredentialsRequest)).Results, 1)
}
