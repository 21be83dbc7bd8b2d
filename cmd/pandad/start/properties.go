package start

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"pandad/cluster/settings"
)

// kafkaFile is the keys of a server.properties that have not been taken yet.
type kafkaFile map[string]string

func (k kafkaFile) take(key string) string {
	defer delete(k, key)
	return k[key]
}

func items(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r <= ' ' })
}

func (o *options) loadProperties(text []byte) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return err
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")) // the library does not continue a line over CRLF
	parsed, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(text)
	if err != nil {
		return err
	}
	file := kafkaFile{}
	for key, value := range parsed.Map() {
		// An empty value counts as unset, but an empty policy keeps every record.
		if value = strings.TrimSpace(value); value != "" || key == "log.cleanup.policy" {
			file[key] = value
		}
	}
	if node, old := file["node.id"], file["broker.id"]; node != "" && old != "" && node != old {
		return fmt.Errorf("node.id is %q, but broker.id is %q; remove one", node, old)
	}
	if id := cmp.Or(file["node.id"], file.take("broker.id")); id != "" {
		file["node.id"] = id
	}
	listeners, err := takeListeners(file)
	if err := cmp.Or(err, o.takeDataDir(file)); err != nil {
		return err
	}
	security := takeSecurity(file, listeners)
	if err := o.offerGiven("rack", file.take("broker.rack")); err != nil {
		return err
	}
	for _, key := range settings.BrokerNames() {
		if _, given := file[key]; given {
			if err := o.offer(key, file.take(key)); err != nil {
				return err
			}
		}
	}
	if err := cmp.Or(file.refuseRestrictions(), o.offerSecurity(security, listeners), o.offerListeners(listeners, security)); err != nil {
		return err
	}
	if len(file) > 0 {
		o.notef("ignoring %q", slices.Sorted(maps.Keys(file)))
	}
	return nil
}

// offerGiven offers each pair of key and value, unless the value is empty.
func (o *options) offerGiven(pairs ...string) error {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] == "" {
			continue
		}
		if err := o.offer(pair[0], pair[1]); err != nil {
			return err
		}
	}
	return nil
}

func (o *options) notef(format string, values ...any) {
	o.notices = append(o.notices, fmt.Sprintf(format, values...))
}

func (o *options) takeDataDir(file kafkaFile) error {
	list := cmp.Or(file.take("log.dirs"), file.take("log.dir"))
	if list == "" {
		return nil
	}
	first, rest, several := strings.Cut(list, ",")
	if several {
		o.notef("pandad uses one data directory, so not %q", rest)
	}
	return o.offer("data-dir", first)
}
