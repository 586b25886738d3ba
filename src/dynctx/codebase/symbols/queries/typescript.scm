(abstract_class_declaration name: (_) @name (class_heritage)? @bases) @class
(interface_declaration name: (_) @name (extends_type_clause)? @bases) @class
(enum_declaration name: (_) @name) @class
(enum_body [(property_identifier) @name @variable (enum_assignment name: (_) @name) @variable])
(type_alias_declaration name: (_) @name) @type
(internal_module name: (_) @name) @module
(method_signature name: (_) @name) @function
(abstract_method_signature name: (_) @name) @function
(public_field_definition name: (_) @name value: (arrow_function)) @function
; uses
(required_parameter pattern: (identifier) @bound type: (_)? @type)
(optional_parameter pattern: (identifier) @bound type: (_)? @type)
(variable_declarator name: (identifier) @bound type: (_) @type)
(public_field_definition name: (_) @bound type: (_)? @type value: (_)? @value)
