(class_declaration name: (_) @name (base_clause)? @bases (class_interface_clause)? @bases) @class
(interface_declaration name: (_) @name (base_clause)? @bases) @class
(trait_declaration name: (_) @name) @class
(enum_declaration name: (_) @name (class_interface_clause)? @bases) @class
(anonymous_class "class" @name (base_clause)? @bases (class_interface_clause)? @bases) @class
(function_definition name: (_) @name return_type: (_)? @returns) @function
(method_declaration name: (_) @name return_type: (_)? @returns) @function
(const_element . (name) @name) @variable
(_ name: (_) @name body: (_ (use_declaration [(name) (qualified_name)] @bases))) @class
(namespace_definition name: (_) @package)
(namespace_use_declaration) @import
; uses
(function_call_expression function: [(name) @call (qualified_name (name) @call)])
(member_call_expression name: (name) @call)
(nullsafe_member_call_expression name: (name) @call)
(scoped_call_expression name: (name) @call)
(object_creation_expression [(name) @call (qualified_name (name) @call)])
(simple_parameter type: (_)? @type name: (_) @bound)
(property_promotion_parameter type: (_) @type name: (_) @bound @field)
(property_declaration type: (_) @type (property_element name: (_) @bound))
(assignment_expression left: [(variable_name) (member_access_expression)] @bound right: (_) @value)
