package start

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/knadh/koanf/parsers/yaml"
	"github.com/knadh/koanf/providers/rawbytes"
	"github.com/knadh/koanf/v2"

	"pandad/cluster/settings"
)

func (o *options) loadFile() error {
	text, err := os.ReadFile(o.file)
	if err != nil {
		return fmt.Errorf("%w; give --config a file that this user may read", errors.Unwrap(err))
	}
	if strings.EqualFold(filepath.Ext(o.file), ".properties") {
		return o.loadProperties(text)
	}
	return o.loadYAML(text)
}

func (o *options) loadYAML(text []byte) error {
	file := koanf.New(".")
	if err := file.Load(rawbytes.Provider(text), yaml.Parser()); err != nil {
		return fmt.Errorf("%w; write one \"key: value\" a line, or end the name of a Kafka file in .properties", err)
	}
	known := slices.DeleteFunc(o.keys(), func(key string) bool { return key == "config" })
	values := file.All()
	for _, key := range file.Keys() {
		if !slices.Contains(known, key) {
			return unknownKey(key, known)
		}
		value := yamlText(values[key])
		if value == "" {
			return fmt.Errorf("%s has no value; give it one or remove it", key)
		}
		if err := o.offer(key, value); err != nil {
			return err
		}
	}
	return nil
}

func unknownKey(key string, known []string) error {
	section, rest, dotted := strings.Cut(key, ".")
	switch {
	case slices.Contains(known, rest):
		return fmt.Errorf("unknown section %q: move %s to the top level", section, rest)
	case dotted:
		// The broker knows best what to say of Kafka's other properties.
		return new(settings.Default()).Set(key, "")
	}
	return unknown("key", key, known)
}

// yamlText turns a decoded value back into what one would write after a flag.
func yamlText(value any) string {
	switch v := value.(type) {
	case nil, map[string]any: // only an empty mapping survives flattening
		return ""
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case []any:
		items := make([]string, len(v))
		for i, item := range v {
			items[i] = yamlText(item)
		}
		return strings.Join(items, ",")
	}
	return fmt.Sprint(value)
}
