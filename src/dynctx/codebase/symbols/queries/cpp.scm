(class_specifier name: (_) @name (base_class_clause)? @bases body: (_)) @class
(struct_specifier name: (_) @name (base_class_clause) @bases body: (_)) @class
(namespace_definition name: (_) @name) @module
(alias_declaration name: (_) @name) @type
; uses
(call_expression function: [
  (qualified_identifier name: [(identifier) @call (qualified_identifier name: (identifier) @call)])
  (template_function name: (_) @call)])
(new_expression type: (type_identifier) @call)
(declaration type: (type_identifier) @call declarator: (init_declarator value: [(argument_list) (initializer_list)]))
(field_declaration declarator: (function_declarator declarator: (field_identifier) @label))
