
2
xPlaceholder*
shape
:*
dtype0

psiDigammax*
T0

gammaLgammapsi*
T0

yIdentitygamma*
T0"ª