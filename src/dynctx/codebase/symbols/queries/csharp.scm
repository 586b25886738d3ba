(class_declaration name: (_) @name (base_list)? @bases) @class
(interface_declaration name: (_) @name (base_list)? @bases) @class
(struct_declaration name: (_) @name (base_list)? @bases) @class
(record_declaration name: (_) @name (base_list)? @bases) @class
(enum_declaration name: (_) @name) @class
(delegate_declaration name: (_) @name) @type
(namespace_declaration name: (_) @name) @module
(method_declaration returns: (_) @returns name: (_) @name) @function
(local_function_statement name: (_) @name) @function
(constructor_declaration name: (_) @name) @constructor
(property_declaration name: (_) @name) @variable
(field_declaration (variable_declaration (variable_declarator name: (_) @name))) @variable
; uses
(invocation_expression function: [
  (identifier) @call (generic_name (identifier) @call)
  (member_access_expression name: [(identifier) @call (generic_name (identifier) @call)])])
(member_binding_expression name: (identifier) @call)
(object_creation_expression type: [(identifier) @call (generic_name (identifier) @call)])
(parameter type: (_) @type name: (_) @bound)
(property_declaration type: (_) @type name: (_) @bound)
(variable_declaration type: (_) @type (variable_declarator name: (_) @bound (expression)? @value))
