
2
xPlaceholder*
shape
:*
dtype0

softSoftmaxx*
T0

actTanhsoft*
T0
"
IdentityIdentityact*
T0
Y
	IdentityN	IdentityNactsoft*
T
2*)
_gradient_op_typeCustomGradient-260
!
yIdentity	IdentityN*
T0"ª