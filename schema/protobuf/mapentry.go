package protobuf

import (
	"slices"

	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/parser"
	"google.golang.org/protobuf/types/descriptorpb"
)

// mapEntries are messages with "option map_entry = true". Confluent's Java serializer writes a map as a repeated field
// of such a message, as a descriptor has it, but no compiler takes that in source.
type mapEntries map[ast.Node]bool

// unmarkMapEntries removes the option, and returns the messages that had it.
func unmarkMapEntries(tree *ast.FileNode) mapEntries {
	marked := mapEntries{}
	_ = ast.Walk(tree, &ast.SimpleVisitor{DoVisitMessageNode: func(m *ast.MessageNode) error { // never fails
		m.Decls = slices.DeleteFunc(m.Decls, func(element ast.MessageElement) bool {
			option, ok := element.(*ast.OptionNode)
			if !ok || len(option.Name.Parts) != 1 || option.Name.Parts[0].Value() != "map_entry" || option.Val.Value() != ast.Identifier("true") {
				return false
			}
			marked[m] = true
			return true
		})
		return nil
	}})
	return marked
}

func (marked mapEntries) find(parsed parser.Result) []*descriptorpb.DescriptorProto {
	var found []*descriptorpb.DescriptorProto
	for queue := slices.Clone(parsed.FileDescriptorProto().GetMessageType()); len(queue) > 0; queue = queue[1:] {
		if marked[parsed.MessageNode(queue[0])] {
			found = append(found, queue[0])
		}
		queue = append(queue, queue[0].GetNestedType()...)
	}
	return found
}
