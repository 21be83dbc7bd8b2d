package start

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const mechanismsKey = "sasl.enabled.mechanisms"

// kafkaSecurity is what pandad can honour of a server.properties.
type kafkaSecurity struct {
	keyStore, trustStore string // PEM files
	certificates         string // ssl.client.auth of the SSL listeners
	mechanisms           string
	authorizer           bool

	oauthKeys, issuer, audience, claim string
}

// takeShared takes a key that pandad has once, if it comes to the same for all the listeners that use it.
// Otherwise the listeners' own keys stay in the file, where they stop the start.
func (k kafkaFile) takeShared(key string, listeners []listener) string {
	general := k.take(key)
	var own, values []string
	for _, l := range listeners {
		prefix := "listener.name." + strings.ToLower(l.name) + "."
		value := cmp.Or(k[prefix+key], general)
		if own = append(own, prefix+key); strings.HasPrefix(key, "sasl.oauthbearer.") {
			own, value = append(own, prefix+"oauthbearer."+key), cmp.Or(k[prefix+"oauthbearer."+key], value)
		}
		values = append(values, value)
	}
	if values = slices.Compact(values); len(values) != 1 {
		return general
	}
	for _, key := range own {
		delete(k, key)
	}
	return values[0]
}

// takeStore leaves a store that is not PEM in the file.
func (k kafkaFile) takeStore(store string, listeners []listener) string {
	if !strings.EqualFold(k.takeShared(store+".type", listeners), "PEM") {
		return ""
	}
	return k.takeShared(store+".location", listeners)
}

func takeSecurity(file kafkaFile, listeners kafkaListeners) (s kafkaSecurity) {
	encrypted, sasl := listeners.with(listener.hasTLS), listeners.with(listener.hasSASL)
	s.keyStore, s.trustStore = file.takeStore("ssl.keystore", encrypted), file.takeStore("ssl.truststore", encrypted)
	// As in Kafka, the general key does not apply to SASL_SSL.
	certified := listeners.with(func(l listener) bool { return l.protocol == ssl })
	if asked := strings.ToLower(file.takeShared("ssl.client.auth", certified)); len(certified) > 0 && asked != "none" {
		s.certificates = asked
	}
	if s.mechanisms = file.takeShared(mechanismsKey, sasl); len(sasl) > 0 && slices.Contains(items(s.mechanisms), "OAUTHBEARER") {
		s.oauthKeys = file.takeShared("sasl.oauthbearer.jwks.endpoint.url", sasl)
		s.issuer = file.takeShared("sasl.oauthbearer.expected.issuer", sasl)
		s.audience = file.takeShared("sasl.oauthbearer.expected.audience", sasl)
		s.claim = file.takeShared("sasl.oauthbearer.sub.claim.name", sasl)
	}
	if s.authorizer = file["authorizer.class.name"] == "org.apache.kafka.metadata.authorizer.StandardAuthorizer"; s.authorizer {
		file.take("authorizer.class.name")
	}
	return s
}

func (o *options) offerSecurity(s kafkaSecurity, listeners kafkaListeners) error {
	if address, err := url.Parse(s.oauthKeys); err == nil && address.Scheme == "file" {
		s.oauthKeys = cmp.Or(address.Path, address.Opaque)
	}
	err := o.offerGiven(mechanismsKey, s.mechanisms, "oauth-keys", s.oauthKeys, "oauth-issuer", s.issuer, "oauth-audience", s.audience, "oauth-claim", s.claim)
	c := &o.config
	if s.keyStore != "" && c.Secrets == "" {
		err = cmp.Or(err, o.offerGiven("tls-cert", s.keyStore, "tls-key", s.keyStore, "tls-ca", s.trustStore))
	}
	if s.certificates != "" {
		err = cmp.Or(err, o.offerGiven("client-ca", s.trustStore))
	}
	loginOn := cmp.Or(c.Secrets, c.SuperuserFile, c.Superuser, c.OAuth.Keys, c.ClientCA) != ""
	switch {
	case err != nil:
		return err
	case s.certificates != "" && c.ClientCA == "":
		return errors.New("ssl.client.auth needs the clients' authority; give a PEM ssl.truststore.location, or pass --client-ca")
	case len(listeners.with(listener.hasSASL)) > 0 && c.Properties[mechanismsKey] == "":
		return errors.New(mechanismsKey + " is unset, which means GSSAPI, and pandad has no Kerberos; set it, such as to SCRAM-SHA-256")
	case s.audience == c.OAuth.Audience && strings.Contains(s.audience, ","):
		return errors.New("sasl.oauthbearer.expected.audience has several values, and pandad takes one; keep one")
	case s.authorizer && !loginOn:
		return errors.New("authorizer.class.name asks for ACLs, which apply only with a login; pass --superuser-file or --secrets")
	case listeners.guarded && len(c.Seeds) > 0 && cmp.Or(c.Secrets, c.TLSCert) == "":
		return errors.New("the file guards its listeners, and brokers authenticate each other only by certificates; pass --secrets, or give PEM stores")
	}
	if s.certificates != "" && s.certificates != "required" {
		o.notef("ssl.client.auth is %q, but pandad requires the certificate", s.certificates)
	}
	if listeners.guarded && loginOn && !s.authorizer {
		o.notef("ACLs apply although the file has no authorizer: only superusers may do anything until there are some")
	}
	return nil
}

const perListener = `(listener\.name\.[^.]+\.([^.]+\.)?)?`

// restriction matches a key that says who may do what. To ignore it could let in more than the file does.
var restriction = regexp.MustCompile(`(?i)^` + perListener + `((ssl|sasl|delegation\.token)\..*|authorizer\.class\.name|super\.users|` +
	`allow\.everyone\.if\.no\.acl\.found|principal\.builder\.class|security\.providers|.*\.policy\.class\.name|connections\.max\.reauth\.ms|max\.connections?(\..*)?)$`)

// harmless matches KEY=VALUE for a restriction that asks for no more than pandad does anyway.
var harmless = regexp.MustCompile(`^` + perListener + `(` + strings.Join([]string{
	`sasl\.mechanism\.(inter\.broker|controller)\.protocol=.*`,
	`sasl\.jaas\.config=org\.apache\.kafka\.common\.security\.(scram\.Scram|oauthbearer\.OAuthBearer)LoginModule\s+required\s*;`,
	`sasl\.server\.callback\.handler\.class=org\.apache\.kafka\.common\.security\.oauthbearer\.OAuthBearerValidatorCallbackHandler`,
	`principal\.builder\.class=org\.apache\.kafka\.common\.security\.authenticator\.DefaultKafkaPrincipalBuilder`,
	`ssl\.principal\.mapping\.rules=DEFAULT`,
	`ssl\.client\.auth=none`,
	`ssl\.enabled\.protocols=(TLSv1\.2\s*,\s*TLSv1\.3|TLSv1\.3\s*,\s*TLSv1\.2)`,
	`ssl\.endpoint\.identification\.algorithm=(?i:https)`,
}, "|") + `)$`)

// remedies are by a part of the key. The first that fits counts.
var remedies = [][2]string{
	{"store.password", "pandad reads PEM files, without a password; convert the store and remove the password"},
	{"key.password", "pandad reads only unencrypted keys; decrypt it with 'openssl pkey' and remove the password"},
	{"jaas", "pandad has no JAAS; remove it, pass --superuser-file, and add the other users with kafka-configs.sh"},
	{"rules", "a principal is a certificate's whole subject, or a user's name; write the ACLs for those and remove the rules"},
	{"class", "pandad runs no Java classes; remove it to serve without"},
	{"store.", "pandad reads one key store and one trust store, each a PEM file; give each a .location and .type=PEM, or pass --secrets in their place"},
	{"listener.name.", "pandad has one value for all listeners, if any; make them agree or remove it"},
	{"", "pandad has no such setting, or no listener uses it; remove it to serve without"},
}

// refuseRestrictions stops the start for any that is left in the file. It repeats no value, which may be a secret.
func (k kafkaFile) refuseRestrictions() error {
	for _, key := range slices.Sorted(maps.Keys(k)) {
		if restriction.MatchString(key) && (strings.Contains(key, "=") || !harmless.MatchString(key+"="+k[key])) {
			i := slices.IndexFunc(remedies, func(r [2]string) bool { return strings.Contains(key, r[0]) })
			return fmt.Errorf("%q cannot be honoured: %s", key, remedies[i][1])
		}
	}
	return nil
}
